"""Work that is done once, ahead of the forks, in such a way that no file can tell."""
