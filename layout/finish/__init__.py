"""Finishing: from a sampled or repaired image to the saved file.

`finishing.finish` resizes the image to the canvas and draws the exact items that it does not already show (images and
QR codes come from `overlays`), and `finishing.save_png` saves it.
"""
