#!/usr/bin/env bash
# Builds cukiln-stand-in:{debian,postgres,redis} from Debian's packages, and the farm's image on
# the first. It pulls nothing. If DOCKER_HOST's engine reaches no package mirror, name one that
# does in BUILD_DOCKER_HOST: the images are built there and copied.
set -euo pipefail
cd "$(dirname "$0")/../.."
builder=(docker ${BUILD_DOCKER_HOST:+--host "$BUILD_DOCKER_HOST"})
context=$(mktemp -d)
trap 'rm -r "$context"' EXIT

if ! "${builder[@]}" image inspect cukiln-stand-in:debootstrap >/dev/null 2>&1; then
    mmdebstrap --quiet --variant=minbase bookworm "$context/root.tar"
    "${builder[@]}" import "$context/root.tar" cukiln-stand-in:debootstrap
    rm "$context/root.tar"
fi

cp docker/stand-ins/{Dockerfile,postgres.sh} "$context"
cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$context/authorities.crt"
for name in debian redis postgres; do
    "${builder[@]}" build -q --network host --target "$name" -t "cukiln-stand-in:$name" "$context"
done
"${builder[@]}" build -q --network host --build-arg BASE_IMAGE=cukiln-stand-in:debian \
    -f docker/Dockerfile -t cukiln-stand-in:farm .

if [[ -n ${BUILD_DOCKER_HOST:-} ]]; then
    "${builder[@]}" save cukiln-stand-in:{redis,postgres,farm} | docker load -q
fi
