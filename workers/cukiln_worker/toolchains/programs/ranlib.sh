#!/bin/sh
# Without -D, ranlib stamps the time even on an archive that was made without any.
exec @REAL@ -D "$@"
