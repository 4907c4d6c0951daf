"""The conformance run: which cases, how each is judged, and the same under the validation layer."""
