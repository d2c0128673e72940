# The repository that the recorded runs worked in: widgets/, a clone of the bare origin.git beside it.
git init -q --bare -b main origin.git
git init -q -b main widgets
cd widgets
git remote add origin "$(dirname "$PWD")/origin.git"
mkdir charts
echo '# widgets' >README.md
echo 'KINDS = []' >charts/__init__.py
echo '*.log' >.gitignore
git add .
git commit -qm 'Start the library'
git push -qu origin main
git remote set-head origin main
