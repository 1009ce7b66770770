from tests.test_package import MODULES, imports


def module_of(name):
    """The module that an imported name is, or is found in; None outside the package."""
    while name and name not in MODULES:
        name = name.rpartition(".")[0]
    return name or None


def mutual(graph):
    return sorted((one, other) for one in graph for other in graph[one] if one < other and one in graph.get(other, ()))


def test_no_two_modules_import_each_other():
    """Imports inside functions count too."""
    graph = {module: set(map(module_of, imports(path))) - {None} for module, path in MODULES.items()}
    assert "jaxcluster.envs.sentinel.features" in graph["jaxcluster.envs.sentinel.observation"]
    assert mutual(graph) == []
