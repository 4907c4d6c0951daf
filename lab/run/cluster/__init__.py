"""The devices of a Dask cluster. Dask does all the scheduling and the talking."""
