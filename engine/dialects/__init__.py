"""One module or package per dialect, named after it and imported when one of its ops is first seen."""
