"""Projects, their webhook deliveries, and the statuses and comments that go back."""
