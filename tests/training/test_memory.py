import platform

import psutil
import pytest

from vdbert_hf.training.memory import reusing_freed_memory


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_freed_memory_is_used_again_and_given_back_at_the_end():
    size, start = 2**29, psutil.Process().memory_info().rss

    def kept():
        bytearray(size)
        return (psutil.Process().memory_info().rss - start) / size

    with reusing_freed_memory():
        assert 0.5 < max(kept() for _ in range(3)) < 1.5
    assert kept() < 0.2
