"""Reads CSV and XLSX tables, and fills a layout's placeholders from a row."""
