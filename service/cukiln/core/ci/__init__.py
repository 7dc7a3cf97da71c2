"""The rules of CI triggers: projects, what forges send, and what is said back to them."""
