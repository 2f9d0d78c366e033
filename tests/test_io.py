import pickle
import sys

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from spectral.io import envi

from fastortd import io

X = np.random.default_rng(0).integers(256, size=(12, 7, 5)).astype(np.uint8)
X[0, 0, 0] = 255


def write_mat73(path, **variables):
    """As MATLAB does: a header in the user block, and the axes reversed."""

    def write(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, item in value.items():
                write(node, field, item)
        elif isinstance(value, list):
            store = group.file.require_group("#refs#")
            items = [[write(store, f"{name}{k}", item).ref] for k, item in enumerate(value)]
            node, kind = group.create_dataset(name, data=items, dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=np.full((4, 3, 2), 65, "u2")), "char"
        else:
            node = group.create_dataset(name, data=value.T)
            kind = {"float64": "double", "float32": "single"}.get(
                value.dtype.name, value.dtype.name
            )
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_hdf5(path, values, fillvalue=None, **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/X", data=values, fillvalue=fillvalue).attrs.update(attributes)


def write_netcdf(path, values, _FillValue=None, **attributes):
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip("zyx", values.shape, strict=True):
            file.createDimension(name, size)
            file.createVariable(name, "f4", name)[:] = range(size)
        variable = file.createVariable("X", values.dtype, tuple("zyx"), fill_value=_FillValue)
        variable[:] = values
        variable.setncatts(attributes)


def write_folder(path, images, suffix="png"):
    path.mkdir()
    (path / "notes.txt").write_text("not an image")
    (path / "._frame0.png").write_text("left by macOS")
    for k, image in enumerate(images):
        Image.fromarray(image).save(path / f"frame{k}.{suffix}")


def write_pages(path, pages):
    for page in pages:
        tifffile.imwrite(path, page, append=True)


def write_envi(interleave, byteorder=0):
    return lambda path, A: envi.save_image(str(path), A, interleave=interleave, byteorder=byteorder)


WRITERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, A: np.save(
        path, np.asfortranarray(A).astype(A.dtype.newbyteorder())
    ),
    "a.npz": lambda path, A: np.savez_compressed(path, X=A, bands=np.arange(5), name="text"),
    "v5.mat": lambda path, A: scipy.io.savemat(path, {"X": A, "map": A[..., 0], "note": "text"}),
    "struct.MAT": lambda path, A: scipy.io.savemat(path, {"s": {"t": {"X": A}}}, appendmat=False),
    "cell.mat": lambda path, A: scipy.io.savemat(path, {"c": np.fromiter(A, object)}),
    "v73.mat": lambda path, A: write_mat73(path, s={"X": A, "note": "text"}),
    "cell73.mat": lambda path, A: write_mat73(path, c=list(A)),
    "a.h5": write_hdf5,
    "a.nc": write_netcdf,
    "a.zarr": lambda path, A: zarr.create_array(path, data=A),
    "a.tif": lambda path, A: tifffile.imwrite(path, A, photometric="minisblack"),
    "lzw.tiff": lambda path, A: tifffile.imwrite(path, A, compression="lzw"),
    "appended.tif": write_pages,
    "bil.hdr": write_envi("bil"),
    "bip.hdr": write_envi("bip", byteorder=1),
    "bsq.hdr": write_envi("bsq"),
    "pictures": write_folder,
    "tiffs": lambda path, A: write_folder(path, A, "tif"),
}


@pytest.mark.parametrize("tensor", [X, X.astype(np.uint16) * 257], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_tensor(tmp_path, name, tensor):
    WRITERS[name](tmp_path / name, tensor)
    assert_array_equal(io.load(tmp_path / name), tensor.astype(float), strict=True)
    with io.open_tensor(str(tmp_path / name)) as stored:
        for key in np.s_[3], np.s_[:, np.array([1, 4])], np.s_[2:9, :, 1], np.s_[np.array([0, 5])]:
            assert_array_equal(stored[key], tensor[key])


@pytest.mark.parametrize("name", [name for name in WRITERS if "." in name and "zarr" not in name])
@pytest.mark.parametrize("share", [0, 0.6])
def test_a_file_cut_short_is_named(tmp_path, name, share):
    WRITERS[name](tmp_path / name, np.tile(X, (1, 20, 20)))
    cut = (tmp_path / name).with_suffix(".img") if name.endswith("hdr") else tmp_path / name
    cut.write_bytes(cut.read_bytes()[: int(share * cut.stat().st_size)])
    with pytest.raises(io.UnreadableFile, match=name):
        io.load(tmp_path / name)


@pytest.mark.parametrize(("name", "write"), [("a.h5", write_hdf5), ("a.nc", write_netcdf)])
def test_fill_values_are_missing_and_packed_values_unpacked(tmp_path, name, write):
    packed = X.astype(np.int16)
    packed[1, 2, 3], packed[2, 2, 2], packed[3, 3, 3] = -999, -5, 3000
    marks = {
        "_FillValue": np.int16(-999),
        "missing_value": np.int16(-5),
        "valid_max": np.int16(300),
    }
    write(tmp_path / name, packed, scale_factor=0.5, add_offset=10.0, **marks)
    assert_allclose(io.load(tmp_path / name), np.where(packed == X, 0.5 * X + 10, np.nan))


def test_other_marks_of_missing_values(tmp_path):
    marked, expected = X.astype(np.float32), X.astype(np.float32)
    marked[1, 2, 3], expected[1, 2, 3] = -9999.9, np.nan
    write_hdf5(tmp_path / "a.h5", marked, fillvalue=-9999.9)
    envi.save_image(str(tmp_path / "a.hdr"), marked, metadata={"data ignore value": -9999.9})
    tifffile.imwrite(tmp_path / "a.tif", marked, extratags=[(42113, "s", 0, "-9999.9")])
    write_netcdf(tmp_path / "a.nc", np.ma.masked_invalid(expected))
    for name in "a.h5", "a.hdr", "a.img", "a.tif", "a.nc":
        assert_array_equal(io.load(tmp_path / name), expected, strict=True)


def test_several_candidates_are_listed(tmp_path):
    others = {"S": scipy.sparse.eye(3).tocsc(), "Z": X * 1j}
    scipy.io.savemat(tmp_path / "a.mat", {"noisy": X, "s": {"truth": X[::-1]}, **others})
    with pytest.raises(io.UnreadableFile, match=r"noisy: 12 x 7 x 5 uint8\n  s\.truth: 12"):
        io.load(tmp_path / "a.mat")
    assert_array_equal(io.load(tmp_path / "a.mat", "s.truth"), X[::-1])
    for name, message in ("S", "sparse"), ("Z", "complex"), ("nope", "no variable 'nope'"):
        with pytest.raises(io.UnreadableFile, match=message):
            io.load(tmp_path / "a.mat", name)


def test_a_small_tensor_beside_a_large_matrix_is_not_guessed(tmp_path):
    np.savez(tmp_path / "a.npz", abundances=X, spectra=np.ones((100, 100)))
    with pytest.raises(io.UnreadableFile, match="several"):
        io.load(tmp_path / "a.npz")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "plain.npy", "plain.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    trap = np.array([Trap(str(tmp_path / "sprung"))])
    if name.startswith("plain"):
        (tmp_path / name).write_bytes(pickle.dumps(trap))
    else:
        (np.save if name.endswith("npy") else np.savez)(tmp_path / name, trap)
    with pytest.raises(io.UnreadableFile, match=name):
        io.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_envi_headers_as_they_are_saved(tmp_path):
    header, cube = tmp_path / "a.hdr", X.astype(np.int16)
    write_envi("bil", byteorder=1)(header, cube)
    text = header.read_text().replace("bil", "Bil").replace("lines", "Lines")
    header.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode() + b"units = \xb5m\r\n")
    assert_array_equal(io.load(header), cube)
    header.write_text(text.replace("byte order = 1", ""))
    with pytest.raises(io.UnreadableFile, match="no 'byte order'"):
        io.load(header)
    assert_array_equal(io.load(header, byte_order="big"), cube)


def test_colour_palettes_transparency_and_rotation(tmp_path):
    rgb, alpha = np.stack([X[0], X[1], X[2]], axis=-1), np.where(X[3] > 200, 0, 255).astype("u1")
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(X[0]).save(tmp_path / "0.png")
    Image.fromarray(rgb).quantize().save(tmp_path / "1.png")
    Image.fromarray(np.dstack([rgb, alpha])).save(tmp_path / "2.png")
    Image.fromarray(np.rot90(rgb)).save(tmp_path / "3.png", exif=turned)
    expected = [np.dstack([X[0]] * 3), rgb, np.where(alpha[..., None], rgb, np.nan), rgb]
    assert_array_equal(io.load(tmp_path), expected)
    Image.fromarray(rgb[1:]).save(tmp_path / "4.png")
    with pytest.raises(io.UnreadableFile, match=r"4\.png is \(6, 5, 3\)"):
        io.load(tmp_path)


def test_what_is_no_tensor_says_why(tmp_path):
    (tmp_path / "a.csv").write_text("1,2")
    with pytest.raises(io.UnreadableFile, match="no known format"):
        io.load(tmp_path / "a.csv")
    with pytest.raises(io.UnreadableFile, match="holds no images"):
        io.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        io.load(tmp_path / "b.npy")


def test_a_missing_extra_gives_the_command(tmp_path, monkeypatch):
    write_hdf5(tmp_path / "a.h5", X)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "fastortd\[files\]"'):
        io.load(tmp_path / "a.h5")


def test_a_valid_range_in_physical_units(tmp_path):
    limits = {"valid_range": np.float32([280, 282.005]), "scale_factor": 0.01, "add_offset": 280.0}
    write_netcdf(tmp_path / "a.nc", X.astype(np.int16), **limits)
    assert_allclose(io.load(tmp_path / "a.nc"), np.where(X > 200, np.nan, 280 + 0.01 * X))


def test_a_classic_netcdf_file_cut_short(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("x", 40)
        file.createVariable("X", "f4", ("x", "x"))[:] = 1
    assert io.load(tmp_path / "a.nc").all()
    (tmp_path / "a.nc").write_bytes((tmp_path / "a.nc").read_bytes()[:4000])
    with pytest.raises(io.UnreadableFile, match="cut short"):
        io.load(tmp_path / "a.nc")


def test_zarr_fill_values(tmp_path):
    marked, as_xarray = np.where(X == 7, -9999.0, X), {"_FillValue": "AAAAAICHw8A="}
    zarr.create_array(tmp_path / "plain", data=marked, attributes=as_xarray, fill_value=1)
    assert_array_equal(io.load(tmp_path / "plain"), np.where(X == 7, np.nan, X))


def test_hdf5_links(tmp_path):
    write_hdf5(tmp_path / "data.h5", X)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["outside"], file["soft"] = (
            h5py.ExternalLink("data.h5", "group/X"),
            h5py.SoftLink("/outside"),
        )
        file["broken"] = h5py.SoftLink("/nowhere")
    for name in None, "soft", "/outside":
        assert_array_equal(io.load(tmp_path / "a.h5", name), X)


def test_tiffs_in_a_folder_are_decoded(tmp_path):
    rgb = np.stack([X[0], X[1], X[2]], axis=-1)
    for name in "maps", "pictures":
        (tmp_path / name).mkdir()
    for k, layer in enumerate(np.where(X == 7, -9999, X.astype(np.float32))):
        tifffile.imwrite(tmp_path / f"maps/{k}.tif", layer, extratags=[(42113, "s", 0, "-9999")])
    assert_array_equal(io.load(tmp_path / "maps"), np.where(X == 7, np.nan, X))
    Image.fromarray(rgb).convert("RGBA").save(tmp_path / "pictures/0.tif")
    Image.fromarray(rgb).quantize().save(tmp_path / "pictures/1.tif")
    assert_array_equal(io.load(tmp_path / "pictures"), [rgb, rgb])
