"""The service that belongs to a home folder: finding, starting and stopping it."""
