"""The main lesson: Bernoulli naive Bayes on MNIST, from the images to three exercises."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nbgui.bayes.arrays import BoolArray
from nbgui.digits.config import TrainingConfig
from nbgui.digits.rasterization import Stroke, convert_image_to_strokes
from nbgui.ui.digits.draw_state import CanvasContent, Focus
from nbgui.ui.lessons.context import LessonContext
from nbgui.ui.lessons.runner import Formula, FormulaFraction, FormulaTerm, Lesson, LessonStep
from nbgui.ui.tables.page import Page

SEVEN_INDEX = 0  # in MNIST's test set
COUNTED_PIXEL = (9, 14)  # on the bar of that 7
CORNER_PIXEL = (0, 0)
CORNER_DOT = Stroke(np.array([[0.1, 0.1]]))
TREE_CONFIG = TrainingConfig(parents="tree")
XOR_FILE_NAME = "xor-truth-table.csv"
XOR_ROW: dict[str, float | str | None] = {"x1": "true", "x2": "false"}


def create_chapter_lesson(context: LessonContext) -> Lesson:
    """Create the lesson that the first screen's button starts."""
    steps = [*_create_data_steps(context), *_create_model_steps(context), *_create_exercises(context)]
    return Lesson("&Naive Bayes on digits, step by step", steps)


def _create_pixel_term(
    context: LessonContext, source: str, description: str, target: str, select_pixels: Callable[[BoolArray], BoolArray]
) -> FormulaTerm:
    return FormulaTerm(source, description, target, partial(context.highlight_pixels, select_pixels))


def _select_pixel(pixel: tuple[int, int], image: BoolArray) -> BoolArray:
    mask = np.zeros_like(image)
    mask[pixel] = True
    return mask


def _create_data_steps(context: LessonContext) -> list[LessonStep]:
    show_seven = partial(context.show_test_image, "textbook", SEVEN_INDEX)
    create_term = partial(_create_pixel_term, context)
    return [
        LessonStep(
            "The images",
            show_seven,
            "MNIST has 60,000 handwritten digits for training and 10,000 for testing. Each is a grid of 28 × 28 = 784 "
            "pixels, and has one of ten classes. The task is to find the class from the pixels.",
            "press Test image a few times, and point at the blue symbols of the formula.",
            "canvas",
            [
                create_term("(t_1, …, t_{784})", "the values of all 784 pixels.", "canvas", np.ones_like),
                " → ",
                FormulaTerm("y", "the class. The model gives each of the ten a probability.", "posteriors"),
                " ∈ {0, …, 9}",
            ],
        ),
        LessonStep(
            "Binarization",
            partial(show_seven, "preprocessing"),
            "A scanned pixel has a gray level from 0 to 255. We keep one bit of it: the pixel is on from 128 upward. "
            "Each pixel is then a coin toss, a Bernoulli variable, and learning about it is only counting.",
            "draw a digit, and watch your stroke turn whole cells on.",
            "canvas",
            [
                create_term("t_x = 1", "the pixels x that are on.", "canvas", np.copy),
                " if gray ≥ 128, ",
                create_term("t_x = 0", "the pixels x that are off.", "canvas", np.logical_not),
                " otherwise",
            ],
        ),
        LessonStep(
            "Too many images",
            show_seven,
            "Bayes' rule needs the probability of the whole image in each class. A full table would have 2⁷⁸⁴, about "
            "10²³⁶, entries per class, and no data could fill it. So we assume, naively, that the pixels are "
            "independent given the class.",
            "look at the heatmaps. Their 10 × 784 numbers replace that table.",
            "heatmaps",
            [
                FormulaTerm(
                    "P(y | t)", "the posterior of each class. The window writes x for the whole image.", "posteriors"
                ),
                " ∝ P(y) P(t | y) ≈ P(y) ",
                create_term("∏_x P(t_x | y)", "one factor for each of the 784 pixels.", "heatmaps", np.ones_like),
            ],
        ),
    ]


def _create_model_steps(context: LessonContext) -> list[LessonStep]:
    show_seven = partial(context.show_test_image, "textbook", SEVEN_INDEX)
    create_term = partial(_create_pixel_term, context)
    select_counted_pixel = partial(_select_pixel, COUNTED_PIXEL)
    on_text = "each pixel that is on contributes its value in the class's heatmap."
    off_text = "each pixel that is off contributes one minus its value in the class's heatmap."
    return [
        LessonStep(
            "The prior",
            partial(context.show_model_page, "textbook", "TEMPLATES"),
            "Before it sees any pixel, the model knows how common each class is. Of the 60,000 training images, 6,742 "
            "are ones and 5,421 are fives, so their priors are 11.2% and 9.0%. The captions show all ten.",
            "drag Training images down to 50, and see the priors become noisy.",
            "templates",
            [
                FormulaTerm("P_y", "the prior of class y, in the caption of its heatmap.", "templates"),
                " = ",
                FormulaFraction(
                    [FormulaTerm("n_y", "the number of training images of class y.", "templates")],
                    [FormulaTerm("n", "the number of all training images.", "training-size")],
                ),
            ],
        ),
        LessonStep(
            "Counting pixels",
            partial(show_seven, "counts", Focus(COUNTED_PIXEL)),
            "For each pixel and class, count the images in which the pixel is on. Laplace smoothing adds one imaginary "
            "image with it on and one with it off, so that no probability is 0 or 1. The heatmaps show the result.",
            "point at a heatmap's bright stroke and at its dark corner, and compare the fractions.",
            "calculation",
            [
                create_term(
                    "P_{xy}", "the probability that pixel x is on in class y.", "heatmaps", select_counted_pixel
                ),
                " = ",
                FormulaFraction(
                    [
                        create_term(
                            "n_{xy}", "the images of class y with pixel x on.", "calculation", select_counted_pixel
                        ),
                        " + 1",
                    ],
                    [FormulaTerm("n_y", "all training images of class y.", "calculation"), " + 2"],
                ),
            ],
        ),
        LessonStep(
            "The likelihood",
            partial(show_seven, "formula"),
            "To score an image under a class, lay it over that class's heatmap and multiply 784 factors. The exponents "
            "only choose the factor: t is 1 for a pixel that is on, and 0 for one that is off.",
            "point at the two factors of the formula, to see the pixels that each one covers.",
            "heatmaps",
            [
                "P(t | y) = ",
                create_term("∏_x", "the product over all 784 pixels.", "canvas", np.ones_like),
                " ",
                create_term("P_{xy}^t", on_text, "heatmaps", np.copy),
                " ",
                create_term("(1 − P_{xy})^{1 − t}", off_text, "heatmaps", np.logical_not),
            ],
        ),
        LessonStep(
            "Underflow",
            partial(show_seven, "product"),
            "A product of 784 probabilities is tiny. A 32-bit float cannot hold a number below about 10⁻⁴⁵, so the "
            "running product underflows to 0 in every class, and 0/0 predicts nothing.",
            "press Test image, and look for an image whose product survives. A thin 1 often does.",
            "calculation",
            [
                create_term("∏_x P(t_x | y)", "the product of 784 factors below 1.", "calculation", np.ones_like),
                " < 10^{−45} → 0",
            ],
        ),
        LessonStep(
            "Logarithms",
            show_seven,
            "The logarithm turns the product into a sum of ordinary numbers, and keeps the order of the classes. Each "
            "pixel now adds its own evidence, which the map on the right shows for one class against another.",
            "click another class among the posteriors, to see which pixels rule it out.",
            "posteriors",
            [
                FormulaTerm("log P_y", "the prior's term, which is nearly the same in every class.", "explanation"),
                " + ",
                create_term("∑ t log P_{xy}", "the terms of the pixels that are on.", "explanation", np.copy),
                " + ",
                create_term(
                    "∑ (1 − t) log(1 − P_{xy})", "the terms of the pixels that are off.", "explanation", np.logical_not
                ),
            ],
        ),
        LessonStep(
            "The mistakes",
            partial(context.show_model_page, "textbook", "EVALUATION"),
            "Predicting the class with the largest sum is right for 8,427 of the 10,000 test images. The mistakes come "
            "from the naive assumption: the model knows where ink usually lies, but not which pixels go together.",
            "click a cell of the confusion matrix, and then one of its images.",
            "test-images",
            [
                FormulaTerm("ŷ", "the predicted class, which is a column of the confusion matrix.", "digit-scores"),
                " = argmax_y [ log P_y + log P(t | y) ]",
            ],
        ),
    ]


def _create_exercises(context: LessonContext) -> list[LessonStep]:
    create_term = partial(_create_pixel_term, context)
    open_xor = partial(context.open_table, XOR_FILE_NAME, Page.CALCULATION, XOR_ROW, is_truth_table=True, alpha=0.0)

    def show_unseen_pixel() -> None:
        context.use_model(TrainingConfig(alpha=0))
        context.drawing.set_normalization(False)
        strokes = convert_image_to_strokes(context.test_set.pixels[SEVEN_INDEX])
        context.drawing.set_content(CanvasContent((*strokes, CORNER_DOT)))
        context.show_draw_tab("counts", Focus(CORNER_PIXEL))

    parent_formula: Formula = [
        "P(t | y) = ∏_x P(t_x | ",
        FormulaTerm("t_{parent(x)}", "the value of the one pixel on which pixel x depends.", "pixel-parents"),
        ", y)",
    ]
    return [
        LessonStep(
            "Exercise 1: XOR",
            open_xor,
            "In these four rows, y is true when exactly one input is true. Within each class, each input is true half "
            "of the time. So every probability is 1/2, and the prediction is a tie although the rule is certain.",
            "change x1 and x2, and look for a row that breaks the tie.",
            "table-prediction",
            [
                "P(y) ",
                FormulaTerm("P(x_1 | y)", "1/2 for either value, in either class.", "table-calculation"),
                " ",
                FormulaTerm("P(x_2 | y)", "1/2 again, because it cannot look at x1.", "table-calculation"),
                " = ½ · ½ · ½",
            ],
        ),
        LessonStep(
            "Exercise 2: no smoothing",
            show_unseen_pixel,
            "This model was trained without smoothing, and the 7 has a stray dot in its top left corner. No training "
            "image has ink there, so that one factor is 0 in every class, and no other pixel can outweigh it.",
            "erase the dot with the right button, or raise Smoothing α on the Digit model tab.",
            "posteriors",
            [
                create_term(
                    "P_{xy}", "the corner pixel's probability.", "heatmaps", partial(_select_pixel, CORNER_PIXEL)
                ),
                " = ",
                FormulaFraction(["0 + 0"], ["n_y + 0"]),
                " = 0,   log 0 = −∞",
            ],
        ),
        LessonStep(
            "Exercise 3: a parent",
            partial(open_xor, parents={"x2": "x1"}),
            "Let x2 depend on x1 as well as on the class. Training is still counting, now once for each value of the "
            "parent. Given x1 and y, x2 is certain, and all four rows of XOR are classified correctly.",
            "go through the four rows, and then let x2 depend on the class only.",
            "table-parents",
            [
                "P(y) P(x_1 | y) ",
                FormulaTerm("P(x_2 | x_1, y)", "the conditional table, whose entries are 0 or 1.", "table-calculation"),
            ],
        ),
        LessonStep(
            "Parents for pixels",
            partial(context.show_model_page, TREE_CONFIG, "TEMPLATES"),
            "The same idea works for digits. A Chow-Liu tree gives each pixel the parent that tells most about it, "
            "which is nearly always a neighbor along the stroke. The accuracy rises from 84% to over 93%.",
            "click a heatmap to enlarge its tree.",
            "templates",
            parent_formula,
        ),
        LessonStep(
            "Generated images",
            partial(context.show_model_page, TREE_CONFIG, "GENERATED_IMAGES"),
            "A model of P(t | y) can also draw digits, by tossing each pixel's coin. With independent pixels the "
            "result is a cloud of dots. With parents, neighbors agree, and the dots join into strokes.",
            "set Parent to none, and compare.",
            "generated-images",
            parent_formula,
        ),
    ]
