"""From a file to what the networks see, and from their output to maps."""
