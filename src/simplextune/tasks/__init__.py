"""What a model predicts, and how its outputs become predictions. Nothing here imports torch.

Assessing scores needs NumPy alone. SciPy, scikit-learn and pandas take a second to import, and an
install for `runtime` may lack them, so the functions that use them import them.
"""

from simplextune.tasks.base import HeadTask, Label, Task
from simplextune.tasks.classes import Classes
from simplextune.tasks.generation import Generation
from simplextune.tasks.label_sets import LabelSets
from simplextune.tasks.labels import UNKNOWN, LabelTask, Teacher
from simplextune.tasks.manifest import Manifest
from simplextune.tasks.numbers import Numbers
from simplextune.tasks.readout import Assessment, HeadSettings, Readout
from simplextune.tasks.texts import Text, text_hash

__all__ = [
    "TASKS",
    "UNKNOWN",
    "Assessment",
    "Classes",
    "Generation",
    "HeadSettings",
    "HeadTask",
    "Label",
    "LabelSets",
    "LabelTask",
    "Manifest",
    "Numbers",
    "Readout",
    "Task",
    "Teacher",
    "Text",
    "text_hash",
]

TASKS: dict[str, type[Task]] = {x.name: x for x in (Classes, LabelSets, Numbers, Generation)}
