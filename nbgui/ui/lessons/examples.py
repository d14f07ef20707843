"""The list of all lessons, with the short ones and the example data sets."""

from functools import partial

from nbgui.digits.collections.collection import (
    EDGES_SETTINGS,
    TEXTBOOK_SETTINGS,
    Collection,
    CollectionSettings,
    Drawing,
    rasterize_symbol,
)
from nbgui.digits.config import TrainingConfig
from nbgui.ui.digits.draw_state import CanvasContent, Focus
from nbgui.ui.lessons.chapter import create_chapter_lesson
from nbgui.ui.lessons.context import LessonContext
from nbgui.ui.lessons.runner import FormulaFraction, FormulaTerm, Lesson, LessonStep
from nbgui.ui.tables.page import Page
lazy from nbgui.digits.collections.examples import make_example_strokes

MISCLASSIFIED_FIVE_INDEX = 15  # in MNIST's test set
SHAPES_COLLECTION = Collection("Three shapes", ("circle", "triangle", "heart"), key="three shapes")
UNSEEN_SHAPE_SEED = 100
MISLABELED_SHAPE_SEED = 101
IRIS_ROW: dict[str, float | str | None] = {
    "petal length": 4.8,
    "petal width": 1.6,
    "sepal length": 6.1,
    "sepal width": 2.9,
}


def create_lessons(context: LessonContext) -> list[Lesson]:
    """Create every lesson and example data set, in the order of the menus."""
    return [
        create_chapter_lesson(context),
        _create_iris_lesson(context),
        _create_overconfidence_lesson(context),
        _create_accuracy_lesson(context),
        _create_shapes_lesson(context),
        *_create_data_sets(context),
    ]


def _create_iris_lesson(context: LessonContext) -> Lesson:
    open_iris = partial(context.open_table, "iris.csv", values=IRIS_ROW, model="gaussian")
    steps = [
        LessonStep(
            "The measurements",
            partial(open_iris, Page.ROWS),
            "Each of these 150 flowers has four measurements and one of three species. Each species has 50 rows, so "
            "every prior is 1/3. The measurements are real numbers, so counting each value would not work.",
            "click a few rows, and watch the prediction.",
            "table-rows",
            [
                FormulaTerm("(x_1, …, x_4)", "the four measurements of one flower.", "table-row-editor"),
                " → ",
                FormulaTerm("y", "its species.", "table-prediction"),
            ],
        ),
        LessonStep(
            "Normal densities",
            partial(open_iris, Page.FEATURES),
            "Gaussian naive Bayes describes each measurement in each class by a normal density. Training computes "
            "only a mean and a variance for each: 24 numbers in all.",
            "move the petal length, and compare the heights of the three densities at the marker.",
            "Densities",
            [
                "p(x | y) ∝ exp ",
                FormulaFraction(
                    [
                        "−(",
                        FormulaTerm("x", "the measurement of this flower.", "table-row-editor"),
                        " − ",
                        FormulaTerm("μ_y", "the class's mean, at the peak of its density.", "Densities"),
                        ")^2",
                    ],
                    ["2", FormulaTerm("σ_y^2", "the class's variance, which sets the width.", "Densities")],
                ),
            ],
        ),
        LessonStep(
            "The likelihood",
            partial(open_iris, Page.CALCULATION),
            "As with pixels, the measurements are assumed to be independent given the class. Multiply the prior by "
            "the four densities, and divide by the total over the classes. A density can exceed 1; the posterior "
            "cannot.",
            "empty one measurement's box, and see its factor drop out.",
            "table-calculation",
            [
                FormulaTerm("P(y | x)", "the posterior of each species.", "table-prediction"),
                " ∝ P(y) ",
                FormulaTerm("∏_i p(x_i | y)", "the product of the four densities.", "table-calculation"),
            ],
        ),
        LessonStep(
            "Decision regions",
            partial(open_iris, Page.REGIONS),
            "Every point of the plane gets the class with the largest posterior. The boundaries curve because the "
            "classes have different variances, and the color fades where the model is unsure.",
            "drag the marker across a boundary.",
            "table-regions",
            [FormulaTerm("ŷ", "the predicted species.", "table-prediction"), " = argmax_y P(y | x)"],
        ),
        LessonStep(
            "Evaluation",
            partial(open_iris, Page.EVALUATION),
            "Cross-validation predicts each row with a model that was trained without it. About 95% are right, and "
            "the mistakes are all between versicolor and virginica, whose measurements overlap.",
            "change the model to Correlated, which drops the independence assumption.",
            "table-evaluation",
        ),
    ]
    return Lesson("&Gaussian naive Bayes on iris", steps)


def _create_overconfidence_lesson(context: LessonContext) -> Lesson:
    steps = [
        LessonStep(
            "Sure and wrong",
            partial(context.show_test_image, "textbook", MISCLASSIFIED_FIVE_INDEX),
            "Textbook gives this 5 a probability above 99.9% of being a 3. It is that confident about 8,692 of the "
            "10,000 test images, and wrong about 877 of them: one in ten, where it claims one in a thousand.",
            "press Test image, and see how rarely the probability is below 99%.",
            "posteriors",
        ),
        LessonStep(
            "Counted many times",
            partial(
                context.show_test_image,
                "textbook",
                MISCLASSIFIED_FIVE_INDEX,
                "dependence",
                Focus((12, 14), class_index=3),
            ),
            "Naive Bayes treats every pixel as independent evidence. The green patch shows that this pixel's neighbors "
            "mostly repeat it, so one stroke is counted many times.",
            "click other pixels of the heatmaps.",
            "calculation",
        ),
        LessonStep(
            "Temperature",
            partial(context.show_test_image, "edges", MISCLASSIFIED_FIVE_INDEX),
            "Edges divides every term by one number, its temperature. That was chosen on held-out writers, so that the "
            "probabilities match how often the model is right.",
            "draw something between a 3 and a 5.",
            "posteriors",
        ),
    ]
    return Lesson("&Overconfidence", steps)


def _create_accuracy_lesson(context: LessonContext) -> Lesson:
    steps = [
        LessonStep(
            "One template",
            partial(context.show_model_page, "textbook", "TEMPLATES"),
            "Textbook averages all images of a digit into one template, which differences of slant and size blur.",
            "open Evaluation, and click the cells of the confusion matrix.",
            "templates",
        ),
        LessonStep(
            "Alignment",
            partial(context.show_model_page, TrainingConfig(align=True), "TEMPLATES"),
            "Alignment sets each image upright and gives it one size. The same model now has sharper templates, and "
            "makes about half as many errors.",
            "turn Align slant and size off and on.",
            "templates",
        ),
        LessonStep(
            "Styles",
            partial(context.show_template_view, "styles", "STYLES", 7),
            "People write a digit in many ways, so each class becomes a mixture of many templates. Its probability is "
            "the sum over them.",
            "look for the crossed styles of 7.",
            "templates",
        ),
        LessonStep(
            "Edge features",
            partial(context.show_template_view, "edges", "EDGES", 7),
            "Counting the directions of edges in place of pixels tolerates a stroke that is a little thick or "
            "displaced. Each style is still Bernoulli naive Bayes.",
            "open Evaluation, and judge the remaining mistakes yourself.",
            "templates",
        ),
    ]
    return Lesson("&From 84% to 99%", steps)


def _create_shapes_lesson(context: LessonContext) -> Lesson:
    steps = [
        LessonStep(
            "New classes",
            partial(_show_shapes, context, TEXTBOOK_SETTINGS, 0, "circle"),
            "This collection has three classes. Press 1 to teach it this circle, and its template appears at once. The "
            "collection is kept after the lesson, like any other.",
            "draw a triangle and press 2, then a heart and press 3, and watch the templates sharpen as you add more.",
            "heatmaps",
        ),
        LessonStep(
            "One example each",
            partial(_show_shapes, context, EDGES_SETTINGS, 1, "heart"),
            "Now the model counts edge directions in warped copies of each drawing, and one example per class is "
            "enough. Any class that you left empty has been given a synthetic drawing.",
            "draw any of the three shapes.",
            "posteriors",
        ),
        LessonStep(
            "A wrong label",
            partial(_show_shapes, context, EDGES_SETTINGS, 4, "triangle", has_wrong_label=True),
            "With a few more synthetic drawings, each can be tested on a model of all the others. One of them has the "
            "wrong label, and the test points it out.",
            "find that drawing under Mislabeled?, move it to its class, and watch the accuracy.",
            "drawings",
        ),
    ]
    return Lesson("Teach it &three shapes", steps)


def _show_shapes(
    context: LessonContext,
    settings: CollectionSettings,
    min_class_size: int,
    canvas_shape: str,
    *,
    has_wrong_label: bool = False,
) -> None:
    """Fill each class up to `min_class_size` drawings, and put `canvas_shape` on the canvas."""
    collections = context.drawing.collections
    shapes = SHAPES_COLLECTION.classes

    def create_drawing(shape: str, seed: int, label: str) -> Drawing:
        return Drawing.from_image(rasterize_symbol(make_example_strokes(shape, seed)), label)

    def fill_collection() -> None:
        class_counts = collections.state.collection.class_counts
        drawings = [
            create_drawing(shape, seed, shape)
            for shape in shapes
            for seed in range(class_counts[shape], min_class_size)
        ]
        if has_wrong_label:
            drawings.append(create_drawing("triangle", MISLABELED_SHAPE_SEED, "circle"))
        collections.set_settings(settings)
        collections.edit_collection("Add synthetic drawings", lambda current: current.plan_addition(drawings, shapes))
        context.drawing.set_normalization(True)
        context.drawing.set_content(CanvasContent(make_example_strokes(canvas_shape, UNSEEN_SHAPE_SEED)))
        collections.show_drawings()

    collections.select_or_add_collection(SHAPES_COLLECTION, fill_collection)


def _create_data_sets(context: LessonContext) -> list[Lesson]:
    open_table = context.open_table
    steps = [
        LessonStep(
            "Iris",
            partial(open_table, "iris.csv", Page.EXPLANATION),
            "Four measurements distinguish three species of iris. Each measurement adds its own bar of evidence.",
            "slide the petal length to the left, and watch which bars resist the change of prediction.",
        ),
        LessonStep(
            "Penguins: missing values",
            partial(open_table, "penguins.csv", Page.EXPLANATION),
            "Island and sex are categories, the measurements are numbers, and some values are missing. One model takes "
            "them all, because each feature adds its own term.",
            "empty the box of the bill length, and watch its bar.",
        ),
        LessonStep(
            "Cycling: counting by hand",
            partial(open_table, "cycling.csv", Page.CALCULATION, {"weather": "rain"}, alpha=0.0),
            "On 15 synthetic days, did someone cycle to work? It rained on 4 of the 6 days with a no, and on 2 of the "
            "9 with a yes. Every number in the calculation is such a fraction.",
            "set the weather to dry. Its count of 0 makes a no impossible, until you raise the smoothing.",
        ),
        LessonStep(
            "Messages: a spam filter",
            partial(open_table, "messages.csv", Page.EXPLANATION),
            "Of these 269 synthetic text messages, 70 are spam. Each word adds its own evidence, and takes the color "
            "of the class that it supports.",
            "type a message, and then add words until the prediction changes.",
        ),
        LessonStep(
            "Wine",
            partial(open_table, "wine.csv", Page.FEATURES),
            "Thirteen chemical measurements describe wines of three cultivars. Proline runs into the thousands and hue "
            "stays near 1, yet the units make no difference.",
            "exclude flavanoids, and see the accuracy hold because related features take its place.",
        ),
        LessonStep(
            "8×8 digits: many features",
            partial(open_table, "digits-8x8.csv", Page.EVALUATION, model="gaussian"),
            "Each row is a small image of 64 gray levels. Neighboring pixels are correlated, so Gaussian counts the "
            "same evidence many times and is overconfident, as its log loss shows.",
            "change the model to Weighted, which learns how much each pixel should count.",
        ),
        LessonStep(
            "XOR of two numbers",
            partial(open_table, "xor.csv", Page.REGIONS, {"first": 0.5, "second": 0.5}, model="gaussian"),
            "The class says whether two numbers have the same sign. Neither number alone is informative, so the "
            "probabilities stay near 50% everywhere.",
            "change the model to Correlated, which learns how the numbers vary together.",
        ),
        LessonStep(
            "Rides: not a normal density",
            partial(open_table, "two-humps.csv", Page.FEATURES, {"hour": 12.5}, model="gaussian"),
            "Commuters ride in the morning and in the evening, so their normal density peaks at midday, when almost "
            "none of them ride.",
            "change the model to Kernel, which follows the histogram, and watch the accuracy.",
            "Densities",
        ),
    ]
    return [Lesson(step.title, [step], is_data_set=True) for step in steps]
