import functools

import mlx.core as mx
import pytest
import tiny_images

mx.set_default_device(mx.cpu)


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Returns the folder of a family's tiny model, as mflux saves it."""

    @functools.cache
    def folder_of(name):
        folder = tmp_path_factory.mktemp(name)
        tiny_images.build(name, folder)
        return folder

    return folder_of
