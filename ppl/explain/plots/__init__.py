"""Pictures of a posterior. Every module here loads matplotlib, so import them only where they are needed."""
