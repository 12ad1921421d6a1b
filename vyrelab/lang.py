"""What a `@vl.kernel` function is written with, beside plain Python and the functions of `math` and NumPy.

>>> import vyrelab as vl
>>> from vyrelab import lang as k
>>> @vl.kernel
... def histogram(x: k.Read[k.u32], bins: k.Write[k.u32, 16]):
...     i = k.invocation_id()
...     if i < len(x):
...         k.atomic_add(bins, x[i] % 16, 1)
>>> histogram.program(x=1000)
<Program histogram(x, bins), workgroup size (64, 1, 1)>
"""

from vyrelab.frontend.kernel_vocabulary import *  # noqa: F403
from vyrelab.frontend.kernel_vocabulary import __all__ as __all__
