from django import forms


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, label="What is it for?", label_suffix="")
    nonce = forms.CharField(required=False, max_length=32, widget=forms.HiddenInput)
