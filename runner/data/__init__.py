"""The data sources that `data._target_` names, one to a file, and their readers."""
