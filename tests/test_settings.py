import msgspec
import pytest

from eefstream.settings import GROUP_BY_FIELD, GROUPS, Settings


@pytest.mark.parametrize("group", GROUPS)
def test_settings_are_frozen(group):
    settings = Settings()
    with pytest.raises(AttributeError, match="immutable"):
        setattr(settings, group, None)
    with pytest.raises(AttributeError, match="immutable"):
        setattr(getattr(settings, group), GROUPS[group].__struct_fields__[0], None)


def test_flat_names_are_unique_across_groups():
    assert len(GROUP_BY_FIELD) == sum(len(group.__struct_fields__) for group in GROUPS.values())


def test_explicit_defaults_survive_replacement_and_transfer_to_a_worker():
    settings = Settings.build_from_flat({"pfa": 0.01}).replace_values(rate=100)
    decoded = msgspec.msgpack.decode(msgspec.msgpack.encode(settings), type=Settings)
    assert decoded.get_explicit_values() == {"pfa": 0.01, "rate": 100}


def test_an_unknown_name_is_rejected():
    with pytest.raises(TypeError, match="colour"):
        Settings().replace_values(colour=True)
