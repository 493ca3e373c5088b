"""Writing xlsx files: a new workbook, or a copy of the input with one sheet edited.

An xlsx file is a zip archive of XML parts. openpyxl rebuilds every part when it saves, and drops
the results of formulas, charts and whatever else it has no model of. So this package edits the few
parts that must change, and copies the others byte for byte.
"""
