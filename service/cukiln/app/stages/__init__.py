"""The features of a build, one each. `cukiln.app.pipeline` puts them in order."""
