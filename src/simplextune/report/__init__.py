"""How good a classifier or a regressor is, told to someone who is not a specialist.

`evidence` pairs predictions with the truth. `headline`, `breakdown` and `trust` draw findings from
it, `charts` lays them out, and `page` fills the templates. `saving` and `wording` import no torch.
"""
