"""python -m llmssl"""

from .cli.app import main

main()
