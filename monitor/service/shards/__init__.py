"""A partition's messages in, commits out, whatever the source."""
