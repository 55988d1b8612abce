"""Programs grown forwards, a step at a time, for ops that have no sampler: views, loops, vectors and TOSA.

A step writes one op as text, mostly on the value that was made last, since folders look for chains of related ops.
It aims at a valid and defined use, and the verifier of the tool under test has the last word.
"""
