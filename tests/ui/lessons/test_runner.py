from nbgui.ui.controller import Controller, Tab
from nbgui.ui.lessons.runner import Lesson, LessonController, LessonStep
from nbgui.ui.settings import SettingsStore


class TextController(Controller):
    def create_snapshot(self):
        state = self.state
        return lambda: self.set_state(state)


def test_lessons_start_from_users_work_and_restore_it(jobs):
    document = TextController(jobs, "user")
    settings = SettingsStore()
    steps = [LessonStep(name, lambda name=name: document.set_state(f"{document.state} {name}"), "") for name in "ab"]
    lessons = LessonController(jobs, settings, [document], lambda: Tab.TABLE, lambda: [Lesson("Lesson", steps)])
    requested_tabs = []
    lessons.tab_requested.connect(requested_tabs.append)

    lessons.start_lesson()
    lessons.show_step(1)
    settings.store_value("choice", "lesson")
    assert (document.state, settings.load_value("choice", str)) == ("user a b", None)
    lessons.start_lesson()
    assert document.state == "user a"
    lessons.exit_lesson()
    settings.store_value("choice", "user")
    assert (document.state, settings.load_value("choice", str), requested_tabs) == ("user", "user", [Tab.TABLE])
