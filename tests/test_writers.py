"""Only archsim/io gives a file its name. All other source writes into folders that it hands out."""

import ast

import pytest

from tests.helpers import PROJECT

WRITING_METHODS = {"write_text", "write_bytes", "touch", "unlink", "rmdir", "rename", "symlink_to", "hardlink_to"}
WRITING_METHODS |= {"mkdir", "tofile", "savefig", "to_csv"}
WRITING_FUNCTIONS = ("shutil.", "tempfile.", "np.save", "os.replace", "os.remove", "os.makedirs", "os.link")
OPENERS = {"open", "GzipFile", "BZ2File", "LZMAFile", "ZipFile", "FileIO"}
HANDING_OUT = {"new_file", "folder", "file", "Scratch"}
# The functions, besides every `write_results`, whose callers pass them a staging folder or a scratch folder.
HANDED_A_FOLDER = {
    "archsim/formats/memtrace/conversion.py": {"_open_for_writing"},
    "archsim/mem/traffic/monitor.py": {"copy_to", "_append"},
    "archsim/report/drawing.py": {"save"},
    "archsim/report/page.py": {"write_page"},
    "archsim/sweep/remote.py": {"_write_files"},
    "archsim/sweep/worker.py": {"add"},
}


def last_name(call):
    return ast.unparse(call.func).rpartition(".")[2]


def writes(call):
    name, whole = last_name(call), ast.unparse(call.func)
    if whole == "os.open":
        return "os.devnull" not in ast.unparse(call) and "O_RDONLY" not in ast.unparse(call)
    if whole == "shutil.copyfileobj":  # Its files are already open.
        return False
    if name in OPENERS:
        is_method = name == "open" and whole not in ("open", "io.open", "gzip.open", "bz2.open", "lzma.open")
        modes = call.args[:1] if is_method and "archive" not in whole else call.args[1:2]
        modes += [keyword.value for keyword in call.keywords if keyword.arg == "mode"]
        return any(not isinstance(mode, ast.Constant) or set(mode.value) & set("wxa+") for mode in modes)
    if name == "replace" and "." in whole:  # A string's takes two arguments, and a path's one.
        return whole == "os.replace" or (len(call.args) == 1 and not call.keywords)
    return (name in WRITING_METHODS and "." in whole) or whole.startswith(WRITING_FUNCTIONS)


def stray_writes(node, handed=()):
    """Yields the line of each write that is neither in a handed function nor in a block that stages."""
    if isinstance(node, ast.FunctionDef) and node.name in {"write_results", *handed}:
        return
    if isinstance(node, ast.With):
        calls = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
        if HANDING_OUT & set(map(last_name, calls)):
            return
    if isinstance(node, ast.Call) and writes(node):
        yield node.lineno
    for child in ast.iter_child_nodes(node):
        yield from stray_writes(child, handed)


def test_no_source_outside_io_writes_a_file_in_another_way():
    found = []
    for folder in ("archsim", "configs", "workloads"):
        for path in (PROJECT / folder).rglob("*.py"):
            name = str(path.relative_to(PROJECT))
            if not name.startswith("archsim/io/"):
                lines = stray_writes(ast.parse(path.read_text("utf-8")), HANDED_A_FOLDER.get(name, ()))
                found += [f"{name}:{line}" for line in lines]
    assert not found, f"use archsim.io.staging.new_file, or a folder that archsim.io hands out, at {' '.join(found)}"


def test_no_compiled_source_opens_a_file():
    sources = (PROJECT / "archsim").rglob("*.pyx")
    assert [path.name for path in sources if "open(" in path.read_text("utf-8")] == []


@pytest.mark.parametrize(
    ("source", "is_stray"),
    [
        ("open(name, 'w')", True),
        ("path.open(mode='ab')", True),
        ("path.open(mode)", True),
        ("gzip.open(name, 'wt')", True),
        ("os.open(name, os.O_WRONLY)", True),
        ("path.write_text('')", True),
        ("np.savez(name, values)", True),
        ("partial.replace(path)", True),
        ("shutil.rmtree(folder)", True),
        ("path.open('rb')", False),
        ("text.replace('a', 'b')", False),
        ("with new_file(path, 'it') as staged: staged.write_text('')", False),
        ("def write_results(self, folder): (folder / 'a').write_text('')", False),
    ],
)
def test_the_search_sees_each_way_of_writing(source, is_stray):
    assert bool(list(stray_writes(ast.parse(source)))) == is_stray
