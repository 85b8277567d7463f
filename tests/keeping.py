"""Named arrays, written in each format by its own library. Each writer returns the arguments of --data."""

from pathlib import Path

import h5py
import numpy as np
import safetensors.numpy
import torch


def npz(arrays):
    np.savez("d.npz", **arrays)
    return ["d.npz"]


def npy(arrays):
    for name, array in arrays.items():
        np.save(f"saved_{name}.npy", array)
    return [f"{name}=saved_{name}.npy" for name in arrays]


def folder_of_arrays(arrays):
    Path("arrays").mkdir()
    for name, array in arrays.items():
        np.save(f"arrays/{name}.npy", array)
    return ["arrays"]


def pt(arrays):
    torch.save({name: torch.tensor(array) for name, array in arrays.items()}, "d.pt")
    return ["d.pt"]


def safe(arrays):
    safetensors.numpy.save_file(arrays, "d.safetensors")
    return ["d.safetensors"]


def hdf5(arrays):
    with h5py.File("d.h5", "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip")
    return ["d.h5"]


WRITERS = {write.__name__: write for write in (npz, npy, folder_of_arrays, pt, safe, hdf5)}
