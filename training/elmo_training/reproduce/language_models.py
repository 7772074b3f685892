"""Forwards a released command, whose text stored results hold, to `elmo_paper.reproduce`."""

from elmo_paper.reproduce.language_models import main

if __name__ == "__main__":
    main()
