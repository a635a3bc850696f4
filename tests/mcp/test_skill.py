from ratchet.mcp import skill


def test_the_skill_is_installed_twice_and_an_edited_copy_stays(tmp_path):
    first, second = skill.install(tmp_path)
    assert first.read_text().startswith("---\nname: ratchet\n") and first.read_text() == second.read_text()
    first.write_text("mine")
    assert skill.install(tmp_path) == [] and first.read_text() == "mine"
