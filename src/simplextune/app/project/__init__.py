"""A labelling project: one file, its categories and labels, and a model that learns from them.

`simplextune label` shows a project in a browser. Everything that the page does is a call here::

    with Project("tickets.xlsx") as project:
        project.start({"billing": "", "delivery": "late or lost parcels"}, other="None of these")
        row = project.browse.next_row()
        project.label({row.key: row.guess})
        project.train()
        project.results.save_table("filled.xlsx")

`state`, `edits` and `store` hold what the user has said. `reading` and `rows` are the
file, and `snapshot` joins the two, which `document` keeps in step.
`learner` runs `encoder`, `ranking` and `training`, at once or in the background, `teacher`
asks a language model, and `coders` takes colleagues' labels. `browsing` and `results` give rows,
figures and files, and `questions` finds the sheet's other projects.
Only `encoder` and training import torch.
"""

from simplextune.app.project.project import Project

__all__ = ["Project"]
