"""The library, the command line and the launch, in turn with their peers."""

import numpy as np
from sklearn import naive_bayes

import nbgui
from benchmarks.timing import compare_speed, make_messages, make_table, print_header, run_python
from nbgui.digits.datasets import MNIST

PANDAS = """
import sys, pandas, sklearn.model_selection as splits, sklearn.naive_bayes as bayes
rows = pandas.read_csv(sys.argv[1])
splits.cross_val_score(bayes.GaussianNB(), rows.iloc[:, :-1].to_numpy(), rows.label.factorize()[0], cv=10)
"""
BOOSTING = PANDAS.replace("naive_bayes", "ensemble").replace("GaussianNB", "HistGradientBoostingClassifier")
BAG_OF_WORDS = """
import sys, pandas, sklearn.model_selection as splits, sklearn.naive_bayes as bayes, sklearn.pipeline as pipeline
from sklearn.feature_extraction.text import CountVectorizer
rows = pandas.read_csv(sys.argv[1])
splits.cross_val_score(pipeline.make_pipeline(CountVectorizer(), bayes.MultinomialNB()), rows.text, rows.label, cv=10)
"""
EMPTY_PLOT = """
import os, pyqtgraph
app, plot = pyqtgraph.mkQApp(), pyqtgraph.PlotWidget()
plot.resize(1280, 760), plot.show(), app.processEvents(), plot.grab(), os._exit(0)
"""
FIRST_PREDICTION = """
import os
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLabel
from nbgui.ui.window import MainWindow
app = QApplication([])
window = MainWindow()
window.show()
window.findChild(QAction, "clear").trigger()
canvas = window.draw_tab.canvas
QTest.mousePress(canvas, Qt.LeftButton, pos=QPoint(100, 40))
QTest.mouseMove(canvas, QPoint(100, 200))
QTest.mouseRelease(canvas, Qt.LeftButton, pos=QPoint(100, 200))
while not window.findChild(QLabel, "prediction").text():
    app.processEvents()
window.grab()
os._exit(0)
"""


def run(directory):
    print_header("Work", "Peer", "nbgui", "Ratio")
    train = MNIST.load_train()
    bits = train.pixels.reshape(-1, 784)
    y = train.labels
    floats = bits.astype(np.float32)
    peer_model = naive_bayes.BernoulliNB(binarize=None)
    model = nbgui.BernoulliNB()
    compare_speed("Bernoulli fit, 60,000 × 784", lambda: peer_model.fit(floats, y), lambda: model.fit(bits, y))
    compare_speed(
        "Bernoulli predict, 10,000", lambda: peer_model.predict(floats[:10_000]), lambda: model.predict(bits[:10_000])
    )
    compare_speed(
        "One image", lambda: peer_model.predict_log_proba(floats[:1]), lambda: model.predict_log_proba(bits[:1]), 301
    )

    rng = np.random.default_rng()
    labels = rng.integers(0, 5, 1_000_000)
    X = rng.normal(labels[:, None] / 3, size=(len(labels), 20))
    peer_model = naive_bayes.GaussianNB()
    model = nbgui.GaussianNB()
    compare_speed("Gaussian fit, 1,000,000 × 20", lambda: peer_model.fit(X, labels), lambda: model.fit(X, labels))
    compare_speed("Gaussian predict", lambda: peer_model.predict(X), lambda: model.predict(X))

    def compare_processes(name, peer, table, *options, run_count=1):
        compare_speed(
            name,
            lambda: run_python("-c", peer, table),
            lambda: run_python("-m", "nbgui", "evaluate", table, *options),
            run_count,
        )

    table = directory / "peers.csv"
    compare_processes(
        "CSV of that size to 10 folds, Gaussian",
        PANDAS,
        make_table(table, 1_000_000),
        "--model",
        "gaussian",
        run_count=3,
    )
    compare_processes(
        "50,000 skewed rows to 10 folds, against boosted trees", BOOSTING, make_table(table, 50_000, skewed=True)
    )
    compare_processes("100,000 messages to 10 folds", BAG_OF_WORDS, make_messages(table, 100_000))
    compare_speed(
        "Launch to a first prediction", lambda: run_python("-c", EMPTY_PLOT), lambda: run_python("-c", FIRST_PREDICTION)
    )
    print(f"\nPeak memory at the first prediction: {run_python('-c', FIRST_PREDICTION)} MiB")
