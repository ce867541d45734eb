"""Files, folders, frames and arrays read as chunks of rows."""
