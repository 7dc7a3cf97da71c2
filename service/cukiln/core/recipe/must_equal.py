"""A recipe's [[must_equal]] table: an artifact that is also committed among the sources."""

from typing import Literal

from cukiln.core.recipe.fields import Archs, SourcePath, Table, Text


class MustEqual(Table):
    artifact: SourcePath
    """Its path below the variant's folder."""
    file: SourcePath | None = None
    """The committed file. Left out, it has the artifact's path."""
    variant: Text = "default"
    """The variant that the committed file was made from."""
    archs: Archs = ()
    """Compare only in a build for just these archs."""
    banner: Literal["fail", "warn"] = "fail"
    """What to do when nothing but the compiler's banner differs."""
