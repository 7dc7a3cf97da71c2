"""What is checked in a build whose steps have all succeeded."""
