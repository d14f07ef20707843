"""Each step of each lesson, through the window: what it sets up, and that its text is true."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QLabel, QMenu

from nbgui.ui.controller import Tab
from nbgui.ui.lessons.bar import typeset_formula
from nbgui.ui.lessons.runner import FormulaFraction, FormulaTerm
from tests.support.driving import RIGHT, drag_mouse, draw_digit, list_menu_actions, wait_until
from tests.support.pages import WindowPage
from tests.support.samples import PENGUINS_PATH, load_mnist_test


class LessonPage(WindowPage):
    @property
    def state(self):
        return self.window.lesson_controller.state

    @property
    def experiment(self):
        return self.window.model_controller.state.experiment

    def show_step(self, title):
        if not self.state.lesson:
            self.click_button("Start the lesson")
        step_box = self.find_widget("Step", QComboBox)
        step_box.setCurrentIndex(step_box.findText(title, Qt.MatchFlag.MatchContains))
        self.wait_for_jobs()
        assert title in self.state.step.title

    def check_steps(self, title):
        """Yield each step of a lesson, once it is seen to fit with larger text and to frame each of its targets."""
        self.window.preferences.set_text_scale(1.3)
        self.trigger_action(title)
        for step in self.state.lesson.steps:
            if step is not self.state.step:
                self.click_button("Next")
            assert not self.has_error, step.title
            assert self.window.size().toTuple() == (1280, 720), step.title
            assert self.is_framed(step.target), step.title
            for term in list_terms(step.formula):
                self.focus_term(term.source)
                assert self.is_framed(term.target), (step.title, term.source)
            yield step

    def focus_term(self, source):
        self.find_widget(source, QLabel).setFocus()
        self.wait_for_jobs()

    def is_framed(self, name):
        frame = self.window.lesson_bar.target_frame
        frame.follow_target()
        return frame.isVisible() and frame.target in self.find_widgets(name)

    def get_table_probabilities(self):
        return np.exp(self.window.table_controller.state.input_row.explanation.log_posterior)


@pytest.fixture
def lesson_page(window):
    return LessonPage(window)


def list_terms(formula):
    terms = []
    for part in formula:
        if isinstance(part, FormulaFraction):
            terms += list_terms([*part.numerator, *part.denominator])
        elif isinstance(part, FormulaTerm):
            terms.append(part)
    return terms


def test_typeset_formula_sets_scripts_and_italic_variables():
    markup = typeset_formula("log P_{xy}^t < 1").replace("\N{NO-BREAK SPACE}", " ")
    assert markup == "log <i>P</i><sub><i>xy</i></sub><sup><i>t</i></sup> &#60; 1"


@pytest.mark.slow
def test_chapter_steps_fit_and_state_true_figures(window, lesson_page):
    experiments = {step.title: lesson_page.experiment for step in lesson_page.check_steps("Naive Bayes on")}
    assert len(experiments) == 14
    assert experiments["The prior"].model.sample_counts[[1, 5]].tolist() == [6742, 5421]
    evaluation = experiments["The mistakes"].results.evaluation
    is_wrong = evaluation.predicted != evaluation.y
    is_confident = np.exp(evaluation.log_posterior.max(axis=1)) > 0.999  # quoted by the Overconfidence lesson
    assert (np.sum(~is_wrong), is_confident.sum(), is_wrong[is_confident].sum()) == (8427, 8692, 877)
    assert experiments["Parents for pixels"].accuracy > 0.93
    assert experiments["Generated images"].model is experiments["Parents for pixels"].model


@pytest.mark.slow
def test_overconfidence_lesson_misclassifies_five_only_with_textbook(lesson_page):
    assert [lesson_page.prediction_text for _ in lesson_page.check_steps("Overconfidence")] == ["3", "3", "5"]


@pytest.mark.slow
def test_likelihood_factors_highlight_their_pixels(window, lesson_page):
    image = load_mnist_test().pixels[0].astype(bool)
    lesson_page.show_step("The likelihood")
    assert (lesson_page.experiment.name, lesson_page.prediction_text) == ("textbook", "7")
    for source, expected in (("P_{xy}^t", image), ("(1 − P_{xy})^{1 − t}", ~image)):
        lesson_page.focus_term(source)
        assert np.array_equal(window.draw_controller.get_highlight(), expected)
    lesson_page.show_step("Underflow")
    assert not np.exp(window.draw_controller.state.prediction.explanation.joint.astype(np.float32)).any()
    lesson_page.show_step("Logarithms")
    assert window.draw_controller.get_highlight() is None


@pytest.mark.slow
def test_xor_is_tie_until_input_has_parent(window, lesson_page):
    rows = [{"x1": x1, "x2": x2} for x1 in ("false", "true") for x2 in ("false", "true")]

    def predict_rows():
        probabilities = []
        for row in rows:
            window.table_controller.set_values(row)
            probabilities.append(lesson_page.get_table_probabilities()[1])
        return probabilities

    lesson_page.show_step("Exercise 1")
    assert any("tie" in text for text in lesson_page.get_label_texts() if "50.0%" in text)
    assert predict_rows() == pytest.approx([0.5] * 4)
    lesson_page.show_step("Exercise 3")
    assert predict_rows() == pytest.approx([0, 1, 1, 0])
    assert window.table_controller.state.evaluation.accuracy == 1


@pytest.mark.slow
def test_unseen_pixel_excludes_every_class_until_erased(window, lesson_page):
    lesson_page.show_step("Exercise 2")
    assert np.isneginf(window.draw_controller.state.prediction.explanation.joint).all()
    drag_mouse(lesson_page.find_widget("canvas"), [(0.001, 0.001), (0.02, 0.02)], RIGHT)
    assert lesson_page.prediction_text == "7"


@pytest.mark.slow
def test_iris_mistakes_are_between_two_species(window, lesson_page):
    assert len(list(lesson_page.check_steps("Gaussian"))) == 5
    evaluation = window.table_controller.state.evaluation
    assert evaluation.accuracy == pytest.approx(0.95, abs=0.011)
    assert (evaluation.confusion[0, 1:].sum(), evaluation.confusion[1:, 0].sum()) == (0, 0)


@pytest.mark.slow
def test_accuracy_rises_from_84_to_99_percent(lesson_page):
    accuracies = [lesson_page.experiment.accuracy for _ in lesson_page.check_steps("From 84%")]
    assert accuracies[0] < 0.85 < 0.9 < accuracies[1] < 0.98 < accuracies[2] < 0.99 <= accuracies[3]


@pytest.mark.slow
def test_shapes_lesson_teaches_and_reveals_wrong_label(window, lesson_page):
    steps = lesson_page.check_steps("Teach it three")
    next(steps)
    lesson_page.press_key(Qt.Key.Key_1)
    assert lesson_page.prediction_text == "circle"
    next(steps)
    assert lesson_page.prediction_text == "heart"
    next(steps)
    wait_until(lambda: window.collection_controller.state.evaluation)
    suspects = window.collection_controller.state.evaluation.suspects
    assert [(drawing.label, predicted_label) for drawing, predicted_label in suspects] == [("circle", "triangle")]


@pytest.mark.slow
def test_users_work_survives_every_example(window, lesson_page):
    lesson_page.drop_files(PENGUINS_PATH)
    table_model_name = window.table_controller.get_model_name()
    lesson_page.show_tab(Tab.DRAW)
    draw_digit(window, "2")
    lesson_page.show_step("Exercise 2")
    (data_menu,) = [menu for menu in window.findChildren(QMenu) if menu.title() == "&Data"]
    for action in list_menu_actions(data_menu):
        lesson_page.trigger_action(action.text())
        assert (window.current_tab, lesson_page.has_error) == (Tab.TABLE, False), action.text()
    lesson_page.click_button("Hide the lesson")
    assert not lesson_page.is_shown("lesson-text")
    lesson_page.click_button("Show the lesson")
    lesson_page.click_button("Back to my work")
    assert (window.current_tab, lesson_page.prediction_text, lesson_page.experiment.name) == (Tab.DRAW, "2", "edges")
    assert window.table_controller.get_model_name() == table_model_name
    assert window.close()


@pytest.mark.slow
def test_opening_file_ends_lesson(window, lesson_page):
    lesson_page.show_step("The images")
    lesson_page.drop_files(PENGUINS_PATH)
    assert (lesson_page.state.lesson, window.settings.is_paused, lesson_page.experiment.name) == (None, False, "edges")
