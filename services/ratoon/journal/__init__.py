"""A journal of the changes that a restore must not undo, kept in places that outlive the database.

`watching` notices such changes in every write transaction, so no writer has to remember the journal. They are stated
as `facts`, and committed as one entry with the changes themselves. `copies` then puts the entry in the object store
and in the folder of the last backup, and `ratoon.upkeep.replay` applies to a backup the entries that it lacks.
"""
