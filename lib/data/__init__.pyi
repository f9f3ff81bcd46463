from .loaders import load_adult as load_adult
from .loaders import load_ag_news as load_ag_news
from .loaders import load_bank as load_bank
from .loaders import load_imdb as load_imdb
from .loaders import load_mnist as load_mnist
from .words import load_counterfitted as load_counterfitted
from .words import load_glove as load_glove
