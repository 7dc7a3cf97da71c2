"""Where state is kept: the database and the blob store."""
