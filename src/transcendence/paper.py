"""What the paper reports, to set beside our own results."""

TEMPERATURES = (0.001, 0.01, 0.1, 0.3, 0.5, 0.75, 1, 1.5)
# By cap, read by eye from the authors' figure.
RATINGS = {
    1000: (1425, 1370, 1500, 1315, 1300, 1085, 850, 787),
    1300: (1525, 1630, 1550, 1575, 1450, 1315, 1175, 808),
    1500: (1440, 1575, 1295, 1410, 1460, 1330, 985, 810),
}
