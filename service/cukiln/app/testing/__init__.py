"""A build's last stages: building its tests, running them, and reporting on them."""
