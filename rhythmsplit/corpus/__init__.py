"""Finding recordings: folder layouts, lists, the manifest, and the demo voices."""
