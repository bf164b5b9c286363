"""Text in a layout: metrics, fonts, position phrases, prices and placeholders."""
