"""Optional help from a language model.

`describing` gets a description and examples for each category, and sends no text of the sheet.
`asking` gets the model's answer for each text. Neither prints or prompts, so the commands and the
page share them.
"""
