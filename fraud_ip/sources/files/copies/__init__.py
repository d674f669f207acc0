"""Telling a shorter copy of a scanned file, by comparing its lines with the stored rows."""
