"""A project with a repository and a forge API of its own, all on loopback."""

import uuid

import httpx
from ci import forge_api, payloads
from support.service import TOOLCHAIN, eventually

KERNEL = "__global__ void scale(float* out) { *out *= 2; }\n"
RECIPE = f'toolchain = "{TOOLCHAIN}"\narchs = ["80"]\n[kernels.k]\nsources = ["*.cu"]\n'


def slow_recipe():
    command = f'["sh", "-c", "sleep 600 # {uuid.uuid4().hex}"]'
    return f'{RECIPE}[generate.slow]\nrun = {command}\noutputs = ["made"]\n'


class Hooked:
    def __init__(self, service, repository, api, name=None, **settings):
        self.service, self.repository, self.api = service, repository, api
        api.repository = repository
        self.name = name or f"p{uuid.uuid4().hex[:12]}"
        self.path, self.head = f"/projects/{self.name}", repository.head
        asked = {
            "name": self.name,
            "git": repository.url,
            "forge": api.forge,
            "api_url": api.url,
            "secret": payloads.SECRET,
            "forge_token": forge_api.TOKEN,
        }
        added = service.http.post("/projects", json=asked | settings)
        assert added.status_code == 201, added.text

    def post(self, headers, body):
        url = f"{self.service.url}/hooks/{self.name}"
        return httpx.post(url, headers=headers, content=body, timeout=900)

    def send(self, event):
        return self.post(*payloads.delivery(self.api.forge, event)).raise_for_status().json()

    def push(self, commit=None, **options):
        return self.send(payloads.push(self.api.forge, commit or self.head, **options))

    def pull(self, commit=None, **options):
        event = payloads.pull(self.api.forge, commit or self.head, **options)
        if asked := event[1].get("object_attributes"):
            self.api.merge_request = asked | {"sha": asked["last_commit"]["id"]}
        return self.send(event)

    def change(self, **settings):
        return self.service.http.patch(self.path, json=settings).raise_for_status().json()

    def troubles(self):
        return {each["code"]: each for each in self.service.http.get(self.path).json()["troubles"]}

    def remove(self):
        """The token goes first, so that nothing is sent to the forge's port once it is free."""
        self.service.http.patch(self.path, json={"forge_token": None})
        self.service.http.delete(self.path)

    def built(self, delivery):
        return self.service.finish({"id": delivery["build"]})

    def deliveries(self):
        return list(self.service.items(f"{self.path}/deliveries"))

    def notices(self, delivery):
        (found,) = (each for each in self.deliveries() if each["id"] == delivery["id"])
        return found["notices"]

    def told(self, delivery):
        """Its notices, once none is waiting."""
        eventually(lambda: all(each["state"] != "waiting" for each in self.notices(delivery)))
        return self.notices(delivery)
