"""Pure rules: nothing here touches a file, a clock or a network."""
