from setuptools import setup

from archsim.plugin import extensions

setup(ext_modules=extensions(["archsim_banked/banks.pyx"]))
