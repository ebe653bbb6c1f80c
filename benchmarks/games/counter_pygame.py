"""counter.py's game, for `pygame:`, on a screen of a usual size."""

import itertools

import pygame


def main(frames):
    pygame.display.init()
    screen, count = pygame.display.set_mode((640, 480)), 0
    for _ in frames:
        pygame.event.get()
        keys = pygame.key.get_pressed()
        count += keys[pygame.K_RIGHT] - keys[pygame.K_LEFT]
        screen.fill("black")
        screen.fill("white", (count % 630, 200, 10, 20))
        pygame.display.flip()


if __name__ == "__main__":
    main(itertools.count())
