"""What a test run is, and how its reports are read, judged and merged."""
